"""Imports TensorFlow Lite models, with the arithmetic of TFLite Micro."""

from ir.importers.tflite.importer import import_model

__all__ = ["import_model"]
