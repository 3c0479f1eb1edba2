"""The file format, the atomic write, and objects as trees. For internal use."""
