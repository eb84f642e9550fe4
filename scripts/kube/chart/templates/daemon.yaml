# A StatefulSet starts a pod only once the last has gone. If somebody forces that,
# the successor still waits for the lock on the state.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "sandboxd.metadata" . | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ .Release.Name | quote }}
  selector:
    matchLabels:
      {{- include "sandboxd.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "sandboxd.selector" . | nindent 8 }}
      annotations:
        # The daemon reloads all else by itself, and a restart ends every sandbox.
        sandboxd.restart-for: {{ list (omit .Values.config.kubernetes "accept_unverified" "private_ranges") (empty .Values.tlsSecret) | toJson | sha256sum }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      enableServiceLinks: false
      # Time for the last saves of sandboxes that have a persist.
      terminationGracePeriodSeconds: 330
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: sandboxd
          image: {{ .Values.image | quote }}
          imagePullPolicy: {{ hasPrefix "sandboxd/" .Values.image | ternary "Never" "IfNotPresent" }}
          args: [--config=/etc/sandboxd/config.yaml, --state-dir=/var/lib/sandboxd/state, --socket=/run/sandboxd/sock]
          env:
            - {name: SANDBOXD_SOCKET, value: /run/sandboxd/sock}
            # This pod owns the sandboxes' pods.
            - {name: SANDBOXD_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: SANDBOXD_POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: SANDBOXD_POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
          ports:
            - {name: api, containerPort: 7443}
          resources: {{ toJson .Values.resources }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # A real request that asks nothing of the cluster, whose faults a restart would not mend.
          startupProbe:
            exec: {command: &answers [sandboxctl, ls, --label, sandboxd.probe]}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 150
          livenessProbe:
            exec: {command: *answers}
            periodSeconds: 20
            timeoutSeconds: 20
          readinessProbe:
            exec: {command: *answers}
            periodSeconds: 10
            timeoutSeconds: 10
          volumeMounts:
            - {name: config, mountPath: /etc/sandboxd, readOnly: true}
            - {name: state, mountPath: /var/lib/sandboxd}
            - {name: socket, mountPath: /run/sandboxd}
      volumes:
        - name: socket
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        # One volume, so that the daemon sees a change to any of them.
        - name: config
          projected:
            defaultMode: 0440
            sources:
              - configMap: {name: {{ .Release.Name | quote }}}
              - secret: {name: {{ required "set keysSecret to a Secret with the entry keys.yaml" .Values.keysSecret | quote }}}
              {{- range compact (prepend .Values.otherSecrets .Values.tlsSecret) }}
              - secret: {name: {{ quote . }}}
              {{- end }}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        {{- if kindIs "string" .Values.state.storageClassName }}
        storageClassName: {{ .Values.state.storageClassName | quote }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.state.size }}}
