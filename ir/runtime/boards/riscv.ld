/* Picolibc has the start-up code and the layout. The link line says where the board's memories are, with --defsym. */
__flash = flash_start;
__flash_size = flash_size;
__ram = ram_start;
__ram_size = ram_size;
__stack_size = 128K;
INCLUDE picolibc.ld
