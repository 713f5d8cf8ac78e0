"""One module for each documented bug. Run them with `loaderguard check` or `pytest --loader`."""
