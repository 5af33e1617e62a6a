"""Everything that runs: experiments, comparisons and exports, and the parts that they share."""
