"""Says what a manifest will really do: at admission, or before it with `berth lint`."""
