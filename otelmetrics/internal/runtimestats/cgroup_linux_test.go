package runtimestats_test

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/otelmetrics"
	"github.com/weir/weir/otelmetrics/instrument"
	"github.com/weir/weir/otelmetrics/internal/runtimestats"
	"github.com/weir/weir/otelmetrics/metrictest"
	"github.com/weir/weir/semconv"
)

// files gives the content of sample files, by their path.
type files map[string]string

func (f files) with(others ...files) files {
	all := maps.Clone(f)
	for _, other := range others {
		maps.Copy(all, other)
	}
	return all
}

func (f files) in(folder string) files {
	moved := files{}
	for name, content := range f {
		moved[filepath.Join("sys/fs/cgroup", folder, name)] = content
	}
	return moved
}

func (f files) write(t *testing.T, root string) {
	t.Helper()
	for name, content := range f {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func process(cgroups string, mounts ...string) files {
	const disk = "28 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n"
	return files{"proc/7/cgroup": cgroups, "proc/7/mountinfo": disk + strings.Join(mounts, "\n")}
}

func mountV2(root, folder string) string {
	return "35 28 0:30 " + root + " /sys/fs/cgroup" + folder + " ro,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate"
}

func mountV1(root, controllers string) string {
	return "36 28 0:31 " + root + " /sys/fs/cgroup/" + controllers + " ro,nosuid master:11 - cgroup cgroup rw," + controllers
}

func processV1(path, root string) files {
	return process("5:cpuset:/\n4:memory:"+path+"\n3:cpu,cpuacct:"+path+"\n1:name=systemd:/",
		mountV1("/", "cpuset"), mountV1(root, "cpu,cpuacct"), mountV1(root, "memory"))
}

const noLimitV1 = "9223372036854771712"

var (
	limitedV2 = files{
		"cpu.max":    "150000 100000",
		"cpu.stat":   "usage_usec 99000000\nnr_periods 400\nnr_throttled 30\nthrottled_usec 2500000\nnr_bursts 0",
		"memory.max": "1000", "memory.current": "900", "memory.stat": "anon 500\nactive_file 100\ninactive_file 300",
	}
	openV2 = files{
		"cpu.max": "max 100000", "cpu.stat": "usage_usec 5\nnr_periods 0\nnr_throttled 0\nthrottled_usec 0",
		"memory.max": "max", "memory.current": "80", "memory.stat": "inactive_file 10",
	}
	limitedV1 = files{
		"cpu.cfs_quota_us": "75000", "cpu.cfs_period_us": "50000",
		"cpu.stat":              "nr_periods 400\nnr_throttled 30\nthrottled_time 2500000000",
		"memory.limit_in_bytes": "1000", "memory.usage_in_bytes": "900",
		"memory.stat": "inactive_file 1\nhierarchical_memory_limit 1000\ntotal_inactive_file 300",
	}
	openV1 = files{
		"cpu.cfs_quota_us": "-1", "cpu.cfs_period_us": "100000", "cpu.stat": "nr_periods 0\nnr_throttled 0\nthrottled_time 0",
		"memory.limit_in_bytes": noLimitV1, "memory.usage_in_bytes": "80",
		"memory.stat": "hierarchical_memory_limit " + noLimitV1 + "\ntotal_inactive_file 10",
	}
	inheritingV1 = openV1.with(files{"memory.stat": "hierarchical_memory_limit 1000\ntotal_inactive_file 10"})
)

// inV1 gives each controller's hierarchy its own files.
func (f files) inV1(path string) files {
	cpu, memory := files{}, files{}
	for name, content := range f {
		if strings.HasPrefix(name, "cpu.") {
			cpu[name] = content
		} else {
			memory[name] = content
		}
	}
	return cpu.in("cpu,cpuacct" + path).with(memory.in("memory" + path))
}

func watch(t *testing.T, sample files, opts ...otelmetrics.Option) (p *metrictest.Provider, root string) {
	t.Helper()
	p, root = metrictest.New(t, opts...), t.TempDir()
	sample.write(t, root)
	if sample != nil {
		if err := os.Symlink("7", filepath.Join(root, "proc/self")); err != nil {
			t.Fatal(err)
		}
	}
	runtimestats.StartCgroup(instrument.NewScope(runtimestats.ScopeName, instrument.WithMeterProvider(p)), root)
	return p, root
}

type values = map[string]float64

func exported(p *metrictest.Provider) values {
	got := values{}
	for _, m := range semconv.All() {
		if name, ok := strings.CutPrefix(m.Name, "process.cgroup."); ok {
			for _, series := range p.Series(m.Name) {
				got[name] = series.Value
			}
		}
	}
	return got
}

func TestTheLimitsAreFoundOnEachKindOfSystem(t *testing.T) {
	all := values{
		"cpu.limit": 1.5, "cpu.periods": 400, "cpu.throttled_periods": 30, "cpu.throttled_time": 2.5,
		"memory.limit": 1000, "memory.working_set": 600,
	}
	container, host := process("0::/", mountV2("/", "")), process("0::/pod/app", mountV2("/", ""))
	for name, test := range map[string]struct {
		sample files
		want   values
	}{
		"v2 in a namespace":      {container.with(limitedV2.in("")), all},
		"v2 on a host":           {host.with(limitedV2.in("pod/app"), openV2.in("pod")), all},
		"v2 without a namespace": {process("0::/pod/app", mountV2("/pod/app", "")).with(limitedV2.in("")), all},
		"v2 with a name that systemd escaped": {
			process(`0::/a\x2db c.scope`, mountV2(`/a\134x2db\040c.scope`, "")).with(limitedV2.in("")), all,
		},
		"v2 limited by a parent":          {host.with(openV2.in("pod/app"), limitedV2.in("pod")), all},
		"v2 whose controllers stop above": {host.with(files{"cpu.stat": "usage_usec 5"}.in("pod/app"), limitedV2.in("pod")), all},
		"v2 with a lower limit on a parent": {
			host.with(openV2.with(files{"cpu.max": "20000 10000", "memory.max": "1001"}).in("pod/app"), limitedV2.in("pod")), all,
		},
		"v2 with a higher limit on a parent": {
			host.with(limitedV2.in("pod/app"), openV2.with(files{"cpu.max": "20000 10000", "memory.max": "1001"}).in("pod")), all,
		},
		"v2 with equal limits": {host.with(
			limitedV2.with(files{"memory.current": "400"}).in("pod/app"), limitedV2.with(files{"cpu.stat": openV2["cpu.stat"]}).in("pod"),
		), all},
		"v1 in a namespace":      {processV1("/", "/").with(limitedV1.inV1("")), all},
		"v1 without a namespace": {processV1("/docker/ab", "/docker/ab").with(limitedV1.inV1("")), all},
		"v1 limited by a parent": {processV1("/pod/app", "/").with(inheritingV1.inV1("/pod/app"), limitedV1.inV1("/pod"), openV1.inV1("")), all},
		"v1 limited by a parent that is not mounted": {
			processV1("/task/app", "/task/app").with(inheritingV1.inV1("")), values{"memory.limit": 1000, "memory.working_set": 70},
		},
		"hybrid": {
			process("4:memory:/app\n3:cpu,cpuacct:/app\n0::/app", mountV2("/", "/unified"), mountV1("/", "cpu,cpuacct"), mountV1("/", "memory")).
				with(limitedV1.inV1("/app"), files{"cpu.stat": "usage_usec 5"}.in("unified/app")), all,
		},
		"hybrid with memory in v2": {
			process("3:cpu,cpuacct:/\n0::/app", mountV2("/", "/unified"), mountV1("/", "cpu,cpuacct")).
				with(limitedV1.in("cpu,cpuacct"), limitedV2.in("unified/app")), all,
		},

		"v2 with no limit":                 {container.with(openV2.in("")), values{}},
		"v1 with no limit":                 {processV1("/", "/").with(openV1.inV1("")), values{}},
		"no proc":                          {nil, values{}},
		"no mount":                         {process("0::/", mountV1("/", "pids")).with(limitedV2.in("")), values{}},
		"a damaged list of cgroups":        {process("zero", mountV2("/", "")).with(limitedV2.in("")), values{}},
		"a cgroup outside the namespace":   {process("0::/../other", mountV2("/", "")).with(limitedV2.in(""), limitedV2.in("../other")), values{}},
		"a mount from outside a namespace": {process("0::/", mountV2("/../..", "")).with(limitedV2.in("")), values{}},
		"a mount of another cgroup":        {process("0::/app2", mountV2("/app", "")).with(limitedV2.in("")), values{}},
		"damaged limits":                   {container.with(limitedV2.with(files{"cpu.max": "5 0", "memory.max": ""}).in("")), values{}},
		"missing and unreadable statistics": {
			container.with(files{"cpu.max": "50000 100000", "cpu.stat/folder": "", "memory.max": "1000", "memory.current": "900"}.in("")),
			values{"cpu.limit": 0.5, "memory.limit": 1000},
		},
		"v1 with no statistics": {processV1("/", "/").with(files{"memory.limit_in_bytes": "1000"}.inV1("")), values{"memory.limit": 1000}},
		"a cache that grew between the reads": {
			container.with(files{"memory.max": "1000", "memory.current": "5", "memory.stat": "inactive_file 6"}.in("")),
			values{"memory.limit": 1000, "memory.working_set": 0},
		},
	} {
		t.Run(name, func(t *testing.T) {
			errs := testkit.CaptureErrors(t)
			p, _ := watch(t, test.sample)
			if diff := cmp.Diff(test.want, exported(p)); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
			if noise := errs.Containing(""); len(noise) > 0 {
				t.Errorf("reported %q", noise)
			}
		})
	}
}

func TestDeltasStayRightWhenAFileGoesMissingOrTheProcessIsMoved(t *testing.T) {
	delta := &testkit.Exporter{Select: sdkmetric.DeltaTemporalitySelector}
	p, root := watch(t, process("0::/a", mountV2("/", "")).with(limitedV2.in("a")), otelmetrics.WithExporter(delta))
	for _, step := range []struct {
		change files
		want   float64
	}{
		{nil, 400},
		{files{"cpu.stat": ""}.in("a"), 0},
		{files{"cpu.stat": "nr_periods 410"}.in("a"), 10},
		{files{"proc/7/cgroup": "0::/b"}.with(files{"cpu.max": "400000 100000", "cpu.stat": "nr_periods 3"}.in("b")), 3},
	} {
		step.change.write(t, root)
		if err := p.ForceFlush(t.Context()); err != nil {
			t.Fatal(err)
		}
		var got float64
		if sum, ok := testkit.Find(delta.Take()[0], semconv.ProcessCgroupCPUPeriods.Name).(metricdata.Sum[float64]); ok {
			got = sum.DataPoints[0].Value
		}
		if got != step.want {
			t.Errorf("after %v the delta is %v, want %v", step.change, got, step.want)
		}
	}
	p.AssertGauge(semconv.ProcessCgroupCPULimit.Name, 4)
}
