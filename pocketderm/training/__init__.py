"""From a request to a finished run: check it, train it, and finish its folder."""
