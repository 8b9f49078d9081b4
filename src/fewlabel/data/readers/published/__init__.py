"""Readers for published data sets, as they lie on disk once downloaded and unpacked."""
