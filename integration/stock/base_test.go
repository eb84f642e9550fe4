//go:build integration

package stock_test

import (
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

const (
	repository = "git init -q -b main; touch f; git add f\n"
	commit     = "\ngit commit -q -m x; git log -1 --format='%an <%ae>, %cn'"
)

func TestGitCommitsWithNoSetup(t *testing.T) {
	t.Parallel()
	bySandbox := task{"a commit", repository + commit, "sandbox <sandbox@sandbox.localdomain>, sandbox"}
	// Without its system configuration, git is as it is in anybody's image.
	const plain = "export GIT_CONFIG_NOSYSTEM=1\n"

	perform(t, locked(t, base), bySandbox,
		task{"in any image", plain + bySandbox.script, bySandbox.want},
		task{"all else that needs an author", repository + `git commit -q -m x; git tag -a -m one v1; git notes add -m note
			git switch -q -c side; touch g; git add g; git commit -q -m side; git switch -q main
			echo change >f; git stash -q; git merge -q --no-ff -m merge side; git rev-list --count HEAD`, "3"},
	)

	root := machine(t, base, api.UserRoot)
	perform(t, root, task{"as root in any image", plain + repository + commit, "root <root@sandbox.localdomain>, root"})
	root.Out("useradd --create-home ann")
	perform(t, root.As("ann"), task{"with no full name", repository + commit, "sandbox <ann@sandbox.localdomain>, sandbox"})
}

func TestTheUsersOwnGitIdentityWins(t *testing.T) {
	t.Parallel()
	const ann = "Ann <ann@example.com>, Ann"
	perform(t, locked(t, base),
		task{"the repository's", repository + "git config user.name Ann; git config user.email ann@example.com" + commit, ann},
		task{"the home's", repository + "export HOME=$PWD; git config --global user.name Ann; git config --global user.email ann@example.com" + commit, ann},
		task{"git's variables", repository + "export GIT_AUTHOR_NAME=Ann GIT_COMMITTER_NAME=Ann GIT_AUTHOR_EMAIL=ann@example.com" + commit, ann},
		task{"EMAIL", repository + "export EMAIL=ann@example.com; git config user.name Ann" + commit, ann},
	)
}

func TestEveryUTF8LocaleWorks(t *testing.T) {
	t.Parallel()
	perform(t, locked(t, base),
		task{"characters", `for name in en_US.UTF-8 en_US.utf8 en_GB.UTF-8 de_DE.UTF-8 pt_BR.UTF-8 ja_JP.UTF-8 zh_CN.UTF-8 ro_RO.UTF-8 en_IN C.UTF-8; do
				LC_ALL=$name bash -c 'printf é | wc -m'
			done | sort -u`, "1"},
		task{"all that are listed", python(`
import locale, subprocess
names = set(subprocess.check_output(["locale", "-a"], text=True).split()) - {"C", "POSIX"}
codesets = {locale.setlocale(locale.LC_ALL, name) and locale.nl_langinfo(locale.CODESET) for name in names}
print(len(names) > 300, *codesets)`), "True UTF-8"},
		task{"Perl", `LANG=en_US.UTF-8 LC_CTYPE=fr_FR.UTF-8 perl -e 'print 1'`, "1"},
		task{"dates", `LC_ALL=de_DE.UTF-8 date -d 2020-03-01 +%B`, "März"},
		task{"numbers", `LC_ALL=de_DE.UTF-8 env printf "%'d" 1234567`, "1.234.567"},
		task{"sorting", `for name in en_US sv_SE; do printf '%s\n' z ä B a | LC_ALL=$name.UTF-8 sort | xargs; done`, "a ä B z\na B z ä"},
	)
}

func TestEveryImageHasTheSmallTools(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	for _, image := range []string{base, data, toolchains} {
		t.Run(image, func(t *testing.T) {
			t.Parallel()
			perform(t, d.In(t).Box(api.Spec{Image: image}),
				task{"patch", `echo old >f; echo new | diff -u f - | patch -s f; cat f`, "new"},
				task{"zip", `echo kept >f; zip -q f.zip f; rm f; unzip -q f.zip; cat f`, "kept"},
				task{"tar", `echo kept >f; tar caf f.tar.xz f; tar caf f.tar.bz2 f; tar xOf f.tar.xz; tar xOf f.tar.bz2`, "kept\nkept"},
				task{"make", `printf 'all:\n\t@echo made\n' >Makefile; make`, "made"},
				task{"reading", `echo '{"a": 7}' >f; jq .a f; rg -c a f; file -b --mime-type f; less f`, "7\n1\napplication/json\n" + `{"a": 7}`},
				task{"time zones by their older names", `for name in US/Eastern Asia/Calcutta; do TZ=$name date -d @0 +%z; done`, "-0500\n+0530"},
				task{"an editor", `editor --version | grep -o 'GNU nano'`, "GNU nano"},
				task{"pip finds nothing amiss", `pip check`, "No broken requirements found."},
				task{"modules that Python has dropped", `python3 -W ignore -c 'import asyncore, audioop, cgi, crypt, distutils.core, imghdr, imp, pipes, pkg_resources, telnetlib'`, ""},
			)
		})
	}
}
