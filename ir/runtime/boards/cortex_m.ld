/* The link line says where the board's memories are, with --defsym. */
MEMORY
{
    BOOT (rx) : ORIGIN = boot_start, LENGTH = boot_size
    FLASH (rx) : ORIGIN = flash_start, LENGTH = flash_size
    RAM (rw) : ORIGIN = ram_start, LENGTH = ram_size
}
ENTRY(reset)
SECTIONS
{
    .vectors : { KEEP(*(.vectors)) } > BOOT
    .text : { *(.text*) KEEP(*(.init)) KEEP(*(.fini)) } > FLASH
    .rodata : { *(.rodata*) } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH
    .init_array : { __init_array_start = .; KEEP(*(.init_array*)) __init_array_end = .; } > FLASH
    .fini_array : { __fini_array_start = .; KEEP(*(.fini_array*)) __fini_array_end = .; } > FLASH
    .data : { data_start = .; *(.data*) data_end = .; } > RAM AT > FLASH
    .bss (NOLOAD) : { __bss_start__ = .; *(.bss*) *(COMMON) __bss_end__ = .; } > RAM AT > RAM
    data_in_flash = LOADADDR(.data);
    end = ALIGN(__bss_end__, 8);
    __end__ = end;
    stack_top = ORIGIN(RAM) + LENGTH(RAM);
}
