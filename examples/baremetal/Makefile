# `make` compiles cameras.mlir, links it with main.c, and runs the program under QEMU. CPU=cortex-m55 works too.
# It needs Graft on PATH, and Debian's gcc-arm-none-eabi, libnewlib-arm-none-eabi and qemu-system-arm.
CPU ?= cortex-m4
BUILD ?= build/$(CPU)
CROSS_COMPILE ?= arm-none-eabi-
BOARD_cortex-m4 := mps2-an386
BOARD_cortex-m55 := mps3-an547
BOARD := $(or $(BOARD_$(CPU)),$(error CPU must be cortex-m4 or cortex-m55))

NPU := ../npu/graft_npu
# Once examples/npu is installed, Graft finds it by its entry point.
PLUGIN = $(if $(shell ir-backend list | grep '^npu '),,--plugin $(NPU)/backend.py)

CFLAGS := -mcpu=$(CPU) -mthumb -mfloat-abi=hard -std=c99 -O2 -Wall -Wextra -I$(BUILD) -I$(NPU)
LDFLAGS := --specs=rdimon.specs -L. -T$(BOARD).ld -Wl,--gc-sections,-z,noexecstack

.PHONY: run
run: $(BUILD)/cameras.elf
	qemu-system-arm -M $(BOARD) -nographic -semihosting -kernel $< </dev/null

$(BUILD)/libcameras.a: cameras.mlir $(wildcard $(NPU)/*.*)
	ir-compile $< --name cameras --target npu:0,npu:1,$(CPU) $(PLUGIN) -o $(BUILD)

$(BUILD)/cameras.elf: main.c startup.c $(BUILD)/libcameras.a $(BOARD).ld sections.ld
	$(CROSS_COMPILE)gcc $(CFLAGS) $(filter-out %.ld,$^) $(LDFLAGS) -lm -o $@
