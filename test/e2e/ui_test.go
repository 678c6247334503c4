package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"channeld.io/channeld/internal/testing/testremote"
)

var screenshots = flag.String("screenshots", "", "a `directory` in which the test of the page leaves what it has seen")

// browser is a headless Chromium that reaches nothing but loopback.
type browser struct {
	w   *world
	ctx context.Context
}

func newBrowser(w *world) browser {
	program, _ := exec.LookPath("chromium")
	if program == "" {
		w.t.Skip("chromium is not installed")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.NoSandbox, chromedp.WSURLReadTimeout(awaitTimeout),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true))
	ctx, stop := chromedp.NewExecAllocator(context.WithoutCancel(w.t.Context()), options...)
	w.t.Cleanup(stop)
	ctx, stop = chromedp.NewContext(ctx)
	w.t.Cleanup(stop)
	return browser{w, ctx}
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.w.t.Helper()
	must(b.w.t, chromedp.Do(b.ctx, steps...))
}

// value evaluates an expression in the page. It returns "" while a page is loading.
func (b browser) value(expression string) string {
	value, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	return value
}

// shows waits until the page has all the texts.
func (b browser) shows(texts ...string) output {
	b.w.t.Helper()
	page := output{w: b.w}
	defer func() {
		if b.w.t.Failed() {
			b.w.t.Log(page.text)
		}
	}()
	b.w.eventually(fmt.Sprintf("the page shows %q", texts), func() bool {
		page.text = strings.Join(strings.Fields(b.value("document.body.innerText")), " ")
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(page.text, b.w.expand(text)) })
	})
	output{w: b.w, text: b.value("document.documentElement.outerHTML")}.keepsSecrets()
	return page
}

// tabTo presses Tab until a link has the focus whose label begins with a text.
func (b browser) tabTo(label string) {
	b.w.t.Helper()
	for range 50 {
		b.do(chromedp.KeyEvent(kb.Tab))
		if strings.HasPrefix(b.value("document.activeElement.ariaLabel"), label) {
			return
		}
	}
	b.w.t.Fatalf("the keyboard does not reach %q", label)
}

// fits checks that the page needs no sideways scrolling at a width, and leaves a screenshot.
func (b browser) fits(name string, width int64) {
	b.w.t.Helper()
	b.do(chromedp.EmulateViewport(width, 300))
	equal(b.w.t, "whether the "+name+" is too wide", b.value("document.documentElement.scrollWidth > innerWidth"), "false")
	if *screenshots != "" {
		picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		must(b.w.t, errors.Join(err, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o600)))
	}
}

// ui starts the command, and returns its address.
func (c *contexts) ui() (*process, string) {
	p := startProcess(c.w, newCommand(c.w, daemonBinary, "ui", "--all-contexts"))
	p.awaitLog("http://127.0.0.1:")
	return p, strings.TrimSpace(p.log().text)
}

func TestThePageShowsAFleetAndFollowsIt(t *testing.T) {
	staging := withPods(newWorld(t))
	b := newBrowser(staging)
	prod := newTwin(staging, t)
	repository := testremote.NewRepository(t, staging.dir)
	const hostile = "<img src=x onerror=alert(1)>"
	staging.write("cni.yaml", configMap("cni"))
	staging.write("dns.yaml",
		configMap("dns, annotations: {channeld.io/depends-on: cni}"),
		secret("key", "stringData: {a: "+marked+"}"),
		claim("data, annotations: {channeld.io/ready-when: always}"),
	)
	staging.write("ingress.yaml", configMap("ingress, annotations: {channeld.io/depends-on: 'dns, cni'}"))
	staging.write(hostile+".yaml", configMap("hostile"))
	repository.Commit()
	source := "file://" + repository.Path
	prod.channeld(0, "sync", source, "--channel", "$NS", "--wait")
	staging.runOn(source, "--channel", "$NS", "--interval", "200ms", "--prune-delay", "200ms")

	c := withContexts(staging)
	c.add("staging", staging.kubeconfig, "")
	c.add("arn:aws:eks:eu/prod", prod.kubeconfig, "")
	c.addTroubled(staging)
	server, address := c.ui()
	b.do(chromedp.Navigate(address))
	b.shows("4 clusters: 2 not all ready, 0 behind", hostile,
		"unreachable It has not answered", "forbidden You may not read", "✓ Ready")
	equal(t, "the count of images", b.value("document.images.length"), "0")

	// The page follows a commit by itself, and the focus stays where it is.
	b.tabTo("dns in staging")
	staging.write("dns.yaml",
		configMap("dns, annotations: {channeld.io/depends-on: cni}"),
		secret("key", "stringData: {a: "+marked+"}"),
		workload("Deployment", "dns", "crashes", "progressDeadlineSeconds: 1,"))
	repository.Commit()
	b.shows("1 behind", "↓ behind", "✕ Degraded 1 held")
	b.fits("fleet-narrow", 360)
	b.fits("fleet", 1100)
	b.do(chromedp.KeyEvent(kb.Enter))
	b.shows("CrashLoopBackOff",
		"kubectl --context staging annotate --overwrite persistentvolumeclaim/data channeld.io/prune=allow -n $NS",
		"Deployment $NS dns ✕ failed", "Secret $NS key ✓ healthy", "1 created: Deployment $NS/dns")
	const names, edges = "[...document.querySelectorAll('svg .name')]", "document.querySelectorAll('.edge')"
	drawing := b.value(names + ".map(n => n.textContent) + ' ' + " + edges + ".length")
	equal(t, "the drawing", drawing, "cni,dns,ingress 3")
	b.fits("addon-narrow", 360)
	b.fits("addon", 1100)

	b.do(chromedp.Navigate(address), chromedp.KeyEvent("/prod ingr"))
	b.w.eventually("the filter is applied", func() bool {
		return b.value("document.querySelectorAll('td[data-addon]').length") == "1"
	})
	b.do(chromedp.Navigate(b.value("location.href")))
	b.shows("eks:eu/prod", "ingress").lacks("staging", "cni")
	b.do(chromedp.Navigate(address + "channel?context=arn:aws:eks:eu/prod&channel=" + staging.name))
	b.shows("No daemon is alive", "History")
	b.fits("channel", 1100)

	server.stop()
	b.shows("This page is out of date")
}

func TestThePageOnlyReadsAndOnlyForThisMachine(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", secret("key", "stringData: {a: "+marked+"}"))
	c := withContexts(w)
	c.add("one", w.kubeconfig, "")
	c.w.channeld(2, "ui", "--all-contexts", "--listen", "0.0.0.0:0").has("only on loopback")
	_, address := c.ui()
	get := func(method, path, host string) output {
		request, err := http.NewRequestWithContext(t.Context(), method, address+w.expand(path), nil)
		must(t, err)
		request.Host = host
		return sendRequest(w, request)
	}
	w.eventually("the page tells of an empty cluster", func() bool {
		return strings.Contains(get("GET", "", "").text, "deploy channeld or run channeld sync")
	})
	get("GET", "", "rebound.example.com").exits(http.StatusMisdirectedRequest)
	get("POST", "", "").exits(http.StatusMethodNotAllowed)
	get("GET", "addon?context=other", "localhost").exits(http.StatusNotFound)

	w.sync(0)
	w.writesNothing(func() {
		w.eventually("the page has the Secret", func() bool {
			page := get("GET", "addon?context=one&channel=$NS&name=a", "")
			page.keepsSecrets()
			return strings.Contains(page.text, ">key<")
		})
	})
}
