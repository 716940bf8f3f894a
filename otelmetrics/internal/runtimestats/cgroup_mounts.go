package runtimestats

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
)

// hierarchies finds the folders of a process's cgroups. The mounts are read once, since a host
// may have thousands. Which cgroup the process is in is read each time, since it can be moved.
type hierarchies struct {
	process procfs.Proc
	mounts  []*procfs.MountInfo
}

// unescape undoes the escapes of mountinfo. The names that systemd gives to cgroups often have a backslash.
var unescape = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace

func findHierarchies(root string) (h hierarchies, found bool) {
	proc, err := procfs.NewFS(filepath.Join(root, "proc"))
	if err != nil {
		return h, false
	}
	if h.process, err = proc.Self(); err != nil {
		return h, false
	}
	mounts, _ := h.process.MountInfo() // none if it is unreadable
	for _, m := range mounts {
		if m.FSType == "cgroup" || m.FSType == "cgroup2" {
			m.Root, m.MountPoint = unescape(m.Root), filepath.Join(root, unescape(m.MountPoint))
			h.mounts = append(h.mounts, m)
		}
	}
	return h, len(h.mounts) > 0
}

// cgroups returns the process's cgroup for a controller, and then each parent that is mounted.
// On a hybrid system a controller is in version 2 only if no hierarchy of version 1 has it.
func (h hierarchies) cgroups(controller string) (all []cgroup) {
	memberships, _ := h.process.Cgroups() // none if it is unreadable
	i := slices.IndexFunc(memberships, func(c procfs.Cgroup) bool { return slices.Contains(c.Controllers, controller) })
	v2 := i < 0
	if v2 {
		if i = slices.IndexFunc(memberships, func(c procfs.Cgroup) bool { return c.HierarchyID == 0 }); i < 0 {
			return nil
		}
	}
	for _, m := range h.mounts {
		if _, listed := m.SuperOptions[controller]; v2 && m.FSType == "cgroup2" || !v2 && listed {
			for _, folder := range foldersUpFrom(memberships[i].Path, m) {
				all = append(all, cgroup{folder, v2})
			}
		}
	}
	return all
}

// foldersUpFrom returns the folders from a cgroup up to the mount point, or none if the mount does not
// show that cgroup. Without a cgroup namespace, a container's mount has the container's cgroup as its root.
func foldersUpFrom(path string, m *procfs.MountInfo) (folders []string) {
	below, inside := strings.CutPrefix(path+"/", strings.TrimSuffix(m.Root, "/")+"/")
	if below = filepath.Clean("./" + below); !inside || !filepath.IsLocal(below) {
		return nil
	}
	for ; below != "."; below = filepath.Dir(below) {
		folders = append(folders, filepath.Join(m.MountPoint, below))
	}
	return append(folders, m.MountPoint)
}
