"""Clients for outside data services. They fetch, and leave the meaning to `ingest`."""
