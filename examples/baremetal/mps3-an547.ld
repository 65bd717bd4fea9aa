/* Arm's MPS3 board with a Cortex-M55. */
MEMORY
{
    BOOT (rx) : ORIGIN = 0x00000000, LENGTH = 1K
    FLASH (rx) : ORIGIN = 0x28000000, LENGTH = 8M
    RAM (rw) : ORIGIN = 0x60000000, LENGTH = 16M
}
INCLUDE sections.ld
