"""The two ways to run the Processor: inside the collector, and as a Faust worker."""
