"""The checks, one a module, in the order in which they are reported. Their ids are public."""

from webhook.checks import node_name

CHECKS = {module.ID: module.check for module in (node_name,)}
