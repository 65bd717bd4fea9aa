"""Cuts a back end's steps into tiles that fit its local memory, and orders their transfers."""
