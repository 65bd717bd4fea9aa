# `make` writes a streaming model, compiles it, and runs it under QEMU, frame by frame. CPU may be any Cortex-M, or riscv32.
# For a microWakeWord model: make MODEL=okay_nabu.tflite FRAMES=speech.bin, where the file holds int8 inputs in a row.
# It needs Graft with its tflite extra, and Debian's gcc-arm-none-eabi, libnewlib-arm-none-eabi and qemu-system-arm;
# for riscv32, gcc-riscv64-unknown-elf, picolibc-riscv64-unknown-elf and qemu-system-misc.
CPU ?= cortex-m4
BUILD ?= build/$(CPU)
MODEL ?= $(BUILD)/chirp.tflite
FRAMES ?= $(BUILD)/chirp.frames
PYTHON ?= python3
board = $(shell $(PYTHON) -c 'from ir.runtime.boards import BOARDS; print(*BOARDS["$(CPU)"].$(1))')
LDFLAGS := $(or $(call board,link_arguments),$(error CPU must be a Cortex-M or riscv32, and $(PYTHON) must have Graft))
CC := $(shell $(PYTHON) -c 'from ir.target import host, toolchain; \
	tools = toolchain.Toolchain(host.MACHINES["$(CPU)"]); print(*tools.compiler, *tools.flags)')
CFLAGS := -std=c99 -O2 -Wall -Wextra -I$(BUILD) -DFRAMES='"$(FRAMES)"'

# It builds every time, since MODEL may name another file than before.
.PHONY: run
run: $(MODEL) $(FRAMES)
	ir-compile $(MODEL) --name wake --target $(CPU) -o $(BUILD)
	$(CC) $(CFLAGS) -DFRAME_BYTES=$$(grep -o 'WAKE_INPUT_[A-Z0-9_]*_BYTES' $(BUILD)/wake.h | head -1) \
		main.c $(BUILD)/libwake.a $(LDFLAGS) -lm -o $(BUILD)/wake.elf
	$(call board,command("$(BUILD)/wake.elf")) </dev/null

$(BUILD)/chirp.tflite $(BUILD)/chirp.frames &: chirp.py
	mkdir -p $(BUILD)
	$(PYTHON) chirp.py $(BUILD)/chirp.tflite $(BUILD)/chirp.frames
