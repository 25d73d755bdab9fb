"""The mathematics, one program a file: equations, source, and a short literal model.

These share no encoding code with recopt. The tests hold its backends to them.
"""
