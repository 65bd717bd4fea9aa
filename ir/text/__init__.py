"""The text form: parsing, printing, and files with their weights."""

from ir.text.printer import PrintOptions
from ir.text.reading import parse, parse_attribute, parse_type, read
from ir.text.writing import save, to_text

__all__ = ["PrintOptions", "parse", "parse_attribute", "parse_type", "read", "save", "to_text"]
