"""The Lark grammar that defines the text form."""
