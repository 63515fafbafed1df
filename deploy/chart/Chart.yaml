apiVersion: v2
name: berth
description: A Kubernetes scheduler in Python, with a webhook that warns before a manifest hurts
type: application
version: 0.1.0
appVersion: 0.1.0
