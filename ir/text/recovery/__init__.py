"""Reading a text that may have faults, for an editor: every fault is reported, and every name can be found.

The grammar, the readers and the verifier are those of ordinary parsing, which runs none of this package.
"""
