"""Imports TensorFlow Lite models, float and int8, with the arithmetic of TFLite Micro."""

from ir.importers.tflite.importer import import_model

__all__ = ["import_model"]
