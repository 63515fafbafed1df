"""Room that later jobs must leave for an earlier one, as it comes free."""
