"""The translation to C: portable C99, and OpenCL C."""
