{{- define "sandboxd.selector" -}}
app.kubernetes.io/name: sandboxd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "sandboxd.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "sandboxd.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The daemon's file: the user's, with what the chart decides laid over it. */}}
{{- define "sandboxd.config" -}}
{{- $listen := dict "address" "0.0.0.0:7443" }}
{{- if .Values.tlsSecret }}
{{- $_ := set $listen "tls" (dict "cert_file" "/etc/sandboxd/tls.crt" "key_file" "/etc/sandboxd/tls.key") }}
{{- else if not (dig "listen" "plaintext" false .Values.config) }}
{{- fail "set tlsSecret; or, behind a proxy that has TLS, config.listen.plaintext=true" }}
{{- end }}
{{- $kubernetes := dict "namespace" .Release.Namespace "agent_image" .Values.image }}
{{- $secrets := .Values.config.kubernetes.image_pull_secrets | default list }}
{{- range .Values.imagePullSecrets }}
{{- $secrets = append $secrets .name }}
{{- end }}
{{- $_ := set $kubernetes "image_pull_secrets" (uniq $secrets) }}
{{- $ours := dict "listen" $listen "kubernetes" $kubernetes "keys_file" "/etc/sandboxd/keys.yaml" "admin_group" "65532" }}
{{- toYaml (mergeOverwrite (deepCopy .Values.config) $ours) }}
{{- end }}
