"""PodGroups, whose pods are bound together or not at all."""
