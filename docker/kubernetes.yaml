# The example job as a StatefulSet. It needs the image in your registry, and a Secret:
#   kubectl create secret generic streammerge --from-literal=token=...
apiVersion: v1
kind: Service
metadata:
  name: streammerge
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: streammerge
  ports:
    - { name: http, port: 8080, targetPort: http }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: streammerge
spec:
  # A second replica would be a second job, with its own state and its own output.
  replicas: 1
  serviceName: streammerge
  selector:
    matchLabels:
      app.kubernetes.io/name: streammerge
  template:
    metadata:
      labels:
        app.kubernetes.io/name: streammerge
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 15
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # The default would open the state's files to the group at every start.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: streammerge
          image: registry.example.com/streammerge:0.3.0
          env:
            - name: STREAMMERGE_TOKEN
              valueFrom:
                secretKeyRef: { name: streammerge, key: token }
          ports:
            - { name: http, containerPort: 8080 }
          # The server opens only after recovery, which checks every journal.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/streammerge }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
