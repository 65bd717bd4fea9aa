"""The built-in back ends. They import only `ir.api`."""
