/* Arm's MPS2 board with a Cortex-M4. */
MEMORY
{
    BOOT (rx) : ORIGIN = 0x00000000, LENGTH = 1K
    FLASH (rx) : ORIGIN = 0x00000400, LENGTH = 4095K
    RAM (rw) : ORIGIN = 0x21000000, LENGTH = 16M
}
INCLUDE sections.ld
