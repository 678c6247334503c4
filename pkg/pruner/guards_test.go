package pruner

import (
	"errors"
	"testing"
)

func TestAContainerIsHeldByWhatWouldGoWithIt(t *testing.T) {
	home := thing{id: "Namespace//home"}
	web := thing{id: "Deployment.apps/home/web"}
	pod := thing{id: "Pod/home/pod", owners: []string{"ReplicaSet.apps/home/set"}}
	set := thing{id: "ReplicaSet.apps/home/set", owners: []string{web.id}}
	checkScenes(t, []guard{storesData, holdsOthers}, map[string]scene{
		"an empty Namespace": {leaving: []thing{home}},
		"what every Namespace has": {
			leaving: []thing{home},
			others: []thing{
				{id: "ServiceAccount/home/default"},
				{id: "ConfigMap/home/kube-root-ca.crt"},
				{id: "Lease.coordination.k8s.io/home/leader"},
			},
		},
		"descendants of what is pruned": {leaving: []thing{home, web}, others: []thing{set, pod}},
		"what is going already": {
			leaving: []thing{home}, others: []thing{{id: "Secret/home/s", terminating: true}, pod},
		},
		"a declared object": {
			leaving: []thing{home}, declared: []thing{web},
			want: map[string]string{"home": "still holds the declared Deployment home/web"},
		},
		"somebody else's objects": {
			leaving: []thing{home},
			others:  []thing{{id: widget + "/home/b"}, {id: widget + "/home/a"}, {id: widget + "/away/c"}},
			want:    map[string]string{"home": "still holds Widget home/a and 1 more"},
		},
		"a claim that is held itself": {
			leaving: []thing{home, {id: "PersistentVolumeClaim/home/data"}},
			want:    map[string]string{"data": "may hold data", "home": "still holds PersistentVolumeClaim home/data"},
		},
		"a claim that may go": {leaving: []thing{home, {id: "PersistentVolumeClaim/home/data", annotations: allow}}},
		"a kept descendant": {
			leaving: []thing{home, web}, others: []thing{{id: "ConfigMap/home/c", owners: []string{web.id}, annotations: keep}},
			want: map[string]string{"home": "still holds ConfigMap home/c"},
		},
		"a Namespace that may go":  {leaving: []thing{{id: home.id, annotations: allow}}, others: []thing{web}},
		"a CRD with its instances": {leaving: []thing{{id: crd}, {id: widget + "/home/ours"}}},
		"a CRD with another's": {
			leaving: []thing{{id: crd}}, others: []thing{{id: widget + "/home/theirs"}},
			want: map[string]string{"widgets.test.io": "still defines Widget home/theirs"},
		},
		"a CRD with one that waits for its operator": {
			leaving: []thing{{id: crd}},
			others:  []thing{{id: widget + "/home/theirs", terminating: true, finalizers: []string{"test.io/f"}}},
			want:    map[string]string{"widgets.test.io": "still defines Widget home/theirs"},
		},
	})
}

func TestAnOwnerIsHeldByWhatTheCollectorWouldTake(t *testing.T) {
	tenant := thing{id: "Tenant.test.io//tenant"}
	owned := func(id string, owners ...string) thing { return thing{id: id, owners: owners} }
	keptSecret := thing{id: "Secret/home/key", owners: []string{tenant.id}, annotations: keep}
	checkScenes(t, []guard{ownsOthers}, map[string]scene{
		"ordinary dependents": {
			leaving: []thing{tenant}, others: []thing{owned("Secret/home/s", tenant.id), owned("Namespace//home", tenant.id)},
		},
		"a claim, two owners down": {
			leaving: []thing{tenant},
			others: []thing{
				owned("StatefulSet.apps/home/db", tenant.id), owned("PersistentVolumeClaim/home/data", "StatefulSet.apps/home/db"),
			},
			want: map[string]string{"tenant": "owns PersistentVolumeClaim home/data"},
		},
		"a volume": {
			leaving: []thing{tenant}, others: []thing{owned("PersistentVolume//disk", tenant.id)},
			want: map[string]string{"tenant": "owns PersistentVolume disk"},
		},
		"a declared object": {
			leaving: []thing{tenant}, declared: []thing{owned("ConfigMap/home/c", tenant.id)},
			want: map[string]string{"tenant": "owns ConfigMap home/c"},
		},
		"a Secret marked to keep": {
			leaving: []thing{tenant}, others: []thing{keptSecret}, want: map[string]string{"tenant": "owns Secret home/key"},
		},
		"a Namespace with a declared claim": {
			leaving:  []thing{tenant},
			declared: []thing{{id: "PersistentVolumeClaim/home/data"}},
			others:   []thing{owned("Namespace//home", tenant.id)},
			want: map[string]string{
				"tenant": "owns Namespace home, which still holds the declared PersistentVolumeClaim home/data",
			},
		},
		"a CRD with instances": {
			leaving: []thing{tenant}, others: []thing{owned(crd, tenant.id), {id: widget + "/home/w"}},
			want: map[string]string{
				"tenant": "owns CustomResourceDefinition widgets.test.io, which still defines Widget home/w",
			},
		},
		"a Namespace of the system": {
			leaving: []thing{tenant}, others: []thing{owned("Namespace//default", tenant.id)},
			want: map[string]string{"tenant": "owns Namespace default"},
		},
		"a claim with another owner that stays": {
			leaving: []thing{tenant},
			others: []thing{
				{id: "ConfigMap/home/stays"}, owned("PersistentVolumeClaim/home/data", tenant.id, "ConfigMap/home/stays"),
			},
		},
		"a claim whose two owners both leave": {
			leaving: []thing{{id: "ConfigMap/home/a"}, tenant},
			others:  []thing{owned("PersistentVolumeClaim/home/data", tenant.id, "ConfigMap/home/a")},
			want:    map[string]string{"a": "owns PersistentVolumeClaim home/data"},
		},
		"a claim whose other owner is held for something else": {
			leaving: []thing{{id: "ConfigMap/home/a"}, tenant},
			others:  []thing{owned("PersistentVolumeClaim/home/data", tenant.id, "ConfigMap/home/a"), keptSecret},
			want:    map[string]string{"tenant": "owns PersistentVolumeClaim home/data and 1 more"},
		},
		"a claim whose other owner may go whatever it costs": {
			leaving: []thing{{id: "ConfigMap/home/a", annotations: allow}, tenant},
			others:  []thing{owned("PersistentVolumeClaim/home/data", tenant.id, "ConfigMap/home/a")},
			want:    map[string]string{"tenant": "owns PersistentVolumeClaim home/data"},
		},
		"a claim whose other owner is gone": {
			leaving: []thing{tenant},
			others:  []thing{owned("PersistentVolumeClaim/home/data", "ConfigMap/home/gone", tenant.id)},
			want:    map[string]string{"tenant": "owns PersistentVolumeClaim home/data"},
		},
		"a claim that may go": {
			leaving: []thing{tenant},
			others:  []thing{{id: "PersistentVolumeClaim/home/data", owners: []string{tenant.id}, annotations: allow}},
		},
		"owners in a cycle": {
			leaving: []thing{tenant},
			others: []thing{
				owned("ConfigMap/home/a", "ConfigMap/home/b", tenant.id),
				owned("ConfigMap/home/b", "ConfigMap/home/a"),
				owned("PersistentVolumeClaim/home/data", "ConfigMap/home/b"),
			},
		},
		"the owner of an owner that is held": {
			leaving: []thing{tenant, owned("ConfigMap/home/a", tenant.id)},
			others:  []thing{owned("PersistentVolumeClaim/home/data", "ConfigMap/home/a")},
			want: map[string]string{
				"a": "owns PersistentVolumeClaim home/data", "tenant": "owns ConfigMap home/a and 1 more",
			},
		},
	})
}

func TestAnObjectIsHeldWhileOthersNameIt(t *testing.T) {
	config := thing{id: "ConfigMap/home/config"}
	cronJob := func(optional string) thing {
		pod := "{volumes: [{configMap: {name: config, optional: " + optional + "}}]}"
		return thing{id: "CronJob.batch/home/nightly", body: "spec: {jobTemplate: {spec: {template: {spec: " + pod + "}}}}"}
	}
	pod := func(spec string, owners ...string) thing {
		return thing{id: "Pod/home/pod", body: "spec: {" + spec + "}", owners: owners}
	}
	byPod := func(name string) map[string]string { return map[string]string{name: "is still used by Pod home/pod"} }
	checkScenes(t, []guard{isNeeded}, map[string]scene{
		"by a declared CronJob": {
			leaving: []thing{config}, declared: []thing{cronJob("false")},
			want: map[string]string{"config": "is still used by the declared CronJob home/nightly"},
		},
		"optionally, by a manifest": {leaving: []thing{config}, declared: []thing{cronJob("true")}},
		"by what leaves with it":    {leaving: []thing{config, cronJob("false")}},
		"by somebody's CronJob":     {leaving: []thing{config}, others: []thing{cronJob("false")}},
		"by a leftover that stays": {
			leaving: []thing{config}, leftovers: []thing{cronJob("false")},
			want: map[string]string{"config": "is still used by CronJob home/nightly"},
		},
		"optionally, by a Pod": {
			leaving: []thing{config},
			others:  []thing{pod("containers: [{envFrom: [{configMapRef: {name: config, optional: true}}]}]")},
			want:    byPod("config"),
		},
		"by a Pod of another namespace": {
			leaving: []thing{{id: "ConfigMap/away/config"}}, others: []thing{pod("volumes: [{configMap: {name: config}}]")},
		},
		"as a Pod's account": {
			leaving: []thing{{id: "ServiceAccount/home/robot"}},
			others:  []thing{pod("serviceAccountName: robot")},
			want:    byPod("robot"),
		},
		"as a Pod's class": {
			leaving: []thing{{id: "PriorityClass.scheduling.k8s.io//high"}},
			others:  []thing{pod("priorityClassName: high")},
			want:    byPod("high"),
		},
		"by a Pod that goes too": {
			leaving: []thing{{id: "ServiceAccount/home/robot"}, {id: "Job.batch/home/job"}},
			others:  []thing{pod("serviceAccountName: robot", "Job.batch/home/job")},
		},
		"by a role binding": {
			leaving: []thing{{id: "ServiceAccount/home/robot"}},
			declared: []thing{
				{id: "RoleBinding.rbac.authorization.k8s.io/home/b", body: "subjects: [{kind: ServiceAccount, name: robot}]"},
			},
		},
		"as a claim's class": {
			leaving: []thing{{id: "StorageClass.storage.k8s.io//fast"}},
			others:  []thing{{id: "PersistentVolumeClaim/home/data", body: "spec: {storageClassName: fast}"}},
			want:    map[string]string{"fast": "is still used by PersistentVolumeClaim home/data"},
		},
		"by an Ingress": {
			leaving: []thing{{id: "IngressClass.networking.k8s.io//edge"}, {id: "Secret/home/tls"}},
			declared: []thing{
				{id: "Ingress.networking.k8s.io/home/i", body: "spec: {ingressClassName: edge, tls: [{secretName: tls}]}"},
			},
			want: map[string]string{
				"edge": "is still used by the declared Ingress home/i", "tls": "is still used by the declared Ingress home/i",
			},
		},
		"as the backend of a webhook or an API": {
			leaving: []thing{{id: "Service/home/hook"}, {id: "Service/home/api"}, {id: "Service/home/free"}},
			declared: []thing{
				{
					id:   "ValidatingWebhookConfiguration.admissionregistration.k8s.io//w",
					body: "webhooks: [{clientConfig: {service: {name: hook, namespace: home}}}]",
				},
				{id: "APIService.apiregistration.k8s.io//v1.a", body: "spec: {service: {name: api, namespace: home}}"},
			},
			want: map[string]string{
				"hook": "is still used by the declared ValidatingWebhookConfiguration w",
				"api":  "is still used by the declared APIService v1.a",
			},
		},
	})
}

func TestAnAddonStaysWhileItsOperatorHasWork(t *testing.T) {
	operator, account := thing{id: "Deployment.apps/home/operator"}, thing{id: "ServiceAccount/home/account"}
	theirs := thing{id: widget + "/home/theirs"}
	const defines = "still defines Widget home/theirs"
	const stays = "stays with its addon, whose CustomResourceDefinition widgets.test.io " + defines
	checkScenes(t, []guard{holdsOthers, runsOperator}, map[string]scene{
		"no instances": {leaving: []thing{{id: crd}, operator, {id: widget + "/home/ours"}}},
		"a CRD that is held": {
			leaving: []thing{{id: crd}, operator, account, {id: "ConfigMap/home/unrelated", addon: "other"}},
			others:  []thing{theirs},
			want:    map[string]string{"widgets.test.io": defines, "operator": stays, "account": stays},
		},
		"a CRD that is kept": {
			leaving: []thing{{id: crd, annotations: keep}, operator},
			others:  []thing{theirs},
			want:    map[string]string{"operator": stays},
		},
		"a CRD that no entry covers": {
			leaving:   []thing{operator},
			leftovers: []thing{{id: crd}},
			others:    []thing{theirs},
			want:      map[string]string{"operator": stays},
		},
		"a kept CRD whose instances go": {
			leaving: []thing{{id: crd, annotations: keep}, operator, {id: widget + "/home/ours"}},
		},
		"an upgrade that drops a CRD": {
			leaving:  []thing{{id: crd}, account},
			declared: []thing{operator},
			others:   []thing{theirs},
			want:     map[string]string{"widgets.test.io": defines},
		},
		"an addon that keeps nothing that runs": {
			leaving: []thing{{id: crd}, operator}, declared: []thing{account}, others: []thing{theirs},
			want: map[string]string{"widgets.test.io": defines, "operator": stays},
		},
	})
}

func TestAGuardThatCannotSeeHolds(t *testing.T) {
	down := errors.New("down")
	const blind, refused = "cannot be shown safe to delete (down)", "cannot be shown safe to delete (forbidden: no)"
	home, role := thing{id: "Namespace//home"}, thing{id: "ClusterRole.rbac.authorization.k8s.io//role"}
	config := thing{id: "ConfigMap/home/config"}
	claim := thing{id: "PersistentVolumeClaim/home/data", owners: []string{"StatefulSet.apps/home/db"}}
	checkScenes(t, allGuards, map[string]scene{
		"only a Namespace needs the whole catalog": {
			leaving: []thing{home, role, {id: crd}},
			failing: map[string]error{"catalog": down},
			want:    map[string]string{"home": blind},
		},
		"a kind in a Namespace": {
			leaving: []thing{home},
			others:  []thing{{id: widget + "/away/w"}},
			failing: map[string]error{"Widget": down},
			want:    map[string]string{"home": blind},
		},
		"the kind of a CRD": {
			leaving: []thing{{id: crd}},
			failing: map[string]error{"definition": down},
			want:    map[string]string{"widgets.test.io": blind},
		},
		"Pods": {
			leaving: []thing{config, role}, failing: map[string]error{"Pod": down}, want: map[string]string{"config": blind},
		},
		"claims": {
			leaving: []thing{config},
			failing: map[string]error{"PersistentVolumeClaim": errForbidden},
			want:    map[string]string{"config": refused},
		},
		"the owner of a claim": {
			leaving: []thing{config},
			others:  []thing{claim},
			failing: map[string]error{"StatefulSet": down},
			want:    map[string]string{"config": blind},
		},
		"an owner that nobody can trace": {
			leaving: []thing{config}, others: []thing{claim}, failing: map[string]error{"StatefulSet": errUntraceable},
		},
		"what is cluster-scoped and forbidden": {
			leaving: []thing{role},
			failing: map[string]error{
				"PersistentVolume": errForbidden, "Namespace": errForbidden, "CustomResourceDefinition": errForbidden,
			},
		},
		"forbidden Secrets, which only a custom resource owns": {
			leaving: []thing{config, {id: widget + "/home/w"}},
			failing: map[string]error{"Secret": errForbidden},
			want:    map[string]string{"w": refused},
		},
		"an object that may go": {
			leaving: []thing{{id: home.id, annotations: allow}}, failing: map[string]error{"catalog": down},
		},
	})
}
