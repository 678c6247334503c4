apiVersion: v1
items:
- apiVersion: v1
  kind: Namespace
  metadata:
    creationTimestamp: "2027-01-01T06:40:03Z"
    labels:
      kubernetes.io/metadata.name: fixture
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:labels:
            .: {}
            f:kubernetes.io/metadata.name: {}
      manager: kubectl-create
      operation: Update
      time: "2027-01-01T06:40:03Z"
    name: fixture
    uid: 3164f480-b1ca-4c8a-acad-f3c762f7e3bc
  spec:
    finalizers:
    - kubernetes
  status:
    phase: Active
- apiVersion: v1
  data:
    format: "1"
    serial: "3"
    state: |
      {"source":"/srv/addons","channelFile":"channel.yaml","revision":"42c7ffca7dd1","fullPass":"2027-01-01T06:40:03Z","addons":{"My-Web-ad091c98f351":{"name":"My Web","state":"Applied","revision":"42c7ffca7dd1","content":"25dd688ebfa32fcaec270e2d4974122c","changed":"2027-01-01T06:40:03Z","objects":5,"prune":{"auto":true},"selector":{"tier":"web"},"kinds":{"ClusterRole.rbac.authorization.k8s.io":[""],"ConfigMap":["fixture"],"Job.batch":["fixture"],"Secret":["fixture"]},"digest":"3da66398f1b5f298","kops":"3fc7d78167aec1bd"},"gone":{"name":"gone","state":"Leaving","revision":"a5d8befe0acf","content":"a818338d898ac08be8130097b7e35f83","changed":"2027-01-01T06:40:03Z","held":1,"left":true,"prune":{"kinds":[{"kind":"ConfigMap","namespaces":["fixture"]}]},"kinds":{"ConfigMap":["fixture"]},"digest":"7f5c2845707c7306","kops":"9206409506396956"},"paused":{"name":"paused","state":"Suspended","revision":"a5d8befe0acf","content":"74efbef6a8a582ae256b3b57da908192","changed":"2027-01-01T06:40:03Z","objects":1,"kinds":{"ConfigMap":["fixture"]},"digest":"3a621559b983fa40","kops":"a5639481663ddb8d"}},"jobs":{"batch/Job/fixture/setup":{"addon":"My-Web-ad091c98f351","hash":"9f0ec25a1905e3c2"}},"problems":[{"addon":"gone","object":{"kind":"ConfigMap","namespace":"fixture","name":"left"},"type":"held","reason":"ConfigMap fixture/left stays while pruning is disabled for its addon: run channeld prune enable gone"}]}
  kind: ConfigMap
  metadata:
    annotations:
      pruning.channeld.io/gone: disabled
      suspend.channeld.io/paused: '{"reason":"fixture"}'
    creationTimestamp: "2027-01-01T06:40:03Z"
    labels:
      channeld.io/record: fixture
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:data:
          .: {}
          f:format: {}
          f:serial: {}
          f:state: {}
        f:metadata:
          f:annotations:
            .: {}
            f:pruning.channeld.io/gone: {}
            f:suspend.channeld.io/paused: {}
          f:labels:
            .: {}
            f:channeld.io/record: {}
      manager: channeld
      operation: Update
      time: "2027-01-01T06:40:04Z"
    name: channeld-fixture
    namespace: fixture
    uid: 4354fc9a-5a79-4851-8e64-f4cb3702fb1b
- apiVersion: v1
  data:
    greeting: <héllo & goodbye>
  kind: ConfigMap
  metadata:
    annotations:
      channeld.io/file: web.yaml
      channeld.io/hash: f2e8aca279b84a02bdff6d37d66e847e
      channeld.io/id: /ConfigMap/fixture/web
    creationTimestamp: "2027-01-01T06:40:03Z"
    labels:
      channeld.io/addon: My-Web-ad091c98f351
      channeld.io/channel: fixture
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:data:
          f:greeting: {}
        f:metadata:
          f:annotations:
            f:channeld.io/file: {}
            f:channeld.io/hash: {}
            f:channeld.io/id: {}
          f:labels:
            f:channeld.io/addon: {}
            f:channeld.io/channel: {}
      manager: channeld
      operation: Apply
      time: "2027-01-01T06:40:03Z"
    name: web
    namespace: fixture
    uid: 167e0dd7-37db-4f43-b2e9-c79182077314
- apiVersion: v1
  kind: ConfigMap
  metadata:
    annotations:
      channeld.io/apply: create-only
      channeld.io/file: web.yaml
      channeld.io/hash: 'create-only:'
      channeld.io/id: /ConfigMap/fixture/once
    creationTimestamp: "2027-01-01T06:40:03Z"
    labels:
      channeld.io/addon: My-Web-ad091c98f351
      channeld.io/channel: fixture
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            f:channeld.io/apply: {}
            f:channeld.io/file: {}
            f:channeld.io/hash: {}
            f:channeld.io/id: {}
          f:labels:
            f:channeld.io/addon: {}
            f:channeld.io/channel: {}
      manager: channeld
      operation: Apply
      time: "2027-01-01T06:40:03Z"
    name: once
    namespace: fixture
    uid: 1f424ebe-7149-462c-871c-892f079011fd
- apiVersion: v1
  kind: ConfigMap
  metadata:
    annotations:
      channeld.io/file: paused.yaml
      channeld.io/hash: 87c0bf9beb036a99a8ca9620210e66fc
      channeld.io/id: /ConfigMap/fixture/paused
    creationTimestamp: "2027-01-01T06:40:03Z"
    labels:
      channeld.io/addon: paused
      channeld.io/channel: fixture
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            f:channeld.io/file: {}
            f:channeld.io/hash: {}
            f:channeld.io/id: {}
          f:labels:
            f:channeld.io/addon: {}
            f:channeld.io/channel: {}
      manager: channeld
      operation: Apply
      time: "2027-01-01T06:40:03Z"
    name: paused
    namespace: fixture
    uid: caf2c4c4-7b9e-4405-b5b1-ca8027b98cec
- apiVersion: v1
  kind: ConfigMap
  metadata:
    annotations:
      channeld.io/file: gone.yaml
      channeld.io/hash: c7ac8364cbf7f83d65945948cde927e9
      channeld.io/id: /ConfigMap/fixture/left
    creationTimestamp: "2027-01-01T06:40:03Z"
    labels:
      channeld.io/addon: gone
      channeld.io/channel: fixture
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            f:channeld.io/file: {}
            f:channeld.io/hash: {}
            f:channeld.io/id: {}
          f:labels:
            f:channeld.io/addon: {}
            f:channeld.io/channel: {}
      manager: channeld
      operation: Apply
      time: "2027-01-01T06:40:03Z"
    name: left
    namespace: fixture
    uid: 4e3fc570-ce59-4753-8d73-48abbbdecb20
- apiVersion: v1
  data:
    example: bm90LWEtc2VjcmV0
  kind: Secret
  metadata:
    annotations:
      channeld.io/file: web.yaml
      channeld.io/hash: c3727cb7bc2585c6e18f0f29f89b74cc
      channeld.io/id: /Secret/fixture/web
    creationTimestamp: "2027-01-01T06:40:03Z"
    labels:
      channeld.io/addon: My-Web-ad091c98f351
      channeld.io/channel: fixture
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:data:
          f:example: {}
        f:metadata:
          f:annotations:
            f:channeld.io/file: {}
            f:channeld.io/hash: {}
            f:channeld.io/id: {}
          f:labels:
            f:channeld.io/addon: {}
            f:channeld.io/channel: {}
      manager: channeld
      operation: Apply
      time: "2027-01-01T06:40:03Z"
    name: web
    namespace: fixture
    uid: 641c1f22-7933-48d4-9c5b-697568915421
  type: Opaque
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    annotations:
      channeld.io/file: web.yaml
      channeld.io/hash: 22450d22cdef9414b99abafd3c70f2df
      channeld.io/id: rbac.authorization.k8s.io/ClusterRole//fixture
    creationTimestamp: "2027-01-01T06:40:03Z"
    labels:
      channeld.io/addon: My-Web-ad091c98f351
      channeld.io/channel: fixture
    managedFields:
    - apiVersion: rbac.authorization.k8s.io/v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            f:channeld.io/file: {}
            f:channeld.io/hash: {}
            f:channeld.io/id: {}
          f:labels:
            f:channeld.io/addon: {}
            f:channeld.io/channel: {}
        f:rules: {}
      manager: channeld
      operation: Apply
      time: "2027-01-01T06:40:03Z"
    name: fixture
    uid: 471a3f68-02a0-4e15-b9ee-6b819d743ada
  rules:
  - apiGroups:
    - ""
    resources:
    - pods
    verbs:
    - get
kind: List
metadata:
  resourceVersion: ""
