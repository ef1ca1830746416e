"""The local review page and its JSON endpoint."""
