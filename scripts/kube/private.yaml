# What the private cluster has beyond a bare one.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: other}
handler: other
---
# runc under gVisor's name.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: not-gvisor}
handler: other
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: urgent}
value: 1000
