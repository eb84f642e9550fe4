apiVersion: v2
name: sandboxd
description: Runs untrusted code in hardened pods
type: application
version: 1.0.0
kubeVersion: ">=1.30.0-0"
