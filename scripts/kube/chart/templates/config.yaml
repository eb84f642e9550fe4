apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "sandboxd.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- include "sandboxd.config" . | nindent 4 }}
