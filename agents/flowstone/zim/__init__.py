"""The ZIM file format. Imports only the standard library, zstandard and Flowstone's errors."""
