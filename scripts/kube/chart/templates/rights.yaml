apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "sandboxd.metadata" . | nindent 2 }}
---
# Nothing outside the namespace, no Secret, and no way into a pod but its link.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "sandboxd.metadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete, list, watch]
  # To say why a pod does not start.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # To see that none gives a sandbox a network.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "sandboxd.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }}}
