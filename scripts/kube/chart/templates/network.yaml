# Nothing gets out of a sandbox, and only the daemon gets in, at the agent's port.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "sandboxd.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {sandboxd.role: sandbox}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{protocol: TCP, port: 61079}]
      from:
        - podSelector:
            matchLabels:
              {{- include "sandboxd.selector" . | nindent 14 }}
        {{- with .Values.otherDaemons }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "sandboxd.metadata" . | nindent 2 }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "sandboxd.selector" . | nindent 4 }}
  ports:
    - {name: api, port: {{ .Values.service.port }}, targetPort: api}
