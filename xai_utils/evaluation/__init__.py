"""Can an explanation be trusted? Metrics, stability and `compare`."""
