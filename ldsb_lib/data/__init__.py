"""Sources of data. Each gives `Dataset` objects."""
