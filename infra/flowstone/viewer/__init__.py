"""Serves a ZIM archive to a browser. Imports only the standard library and the ZIM reader."""
