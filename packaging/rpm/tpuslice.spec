# Built by `make rpm`, which defines tpuslice_version, slurm_version, slurm_prefix and slurm_src
# (Slurm's configured source tree). Dependencies are named as in SchedMD's slurm.spec.

# The plugins name symbols that only some of Slurm's programs have, so they must bind lazily.
%undefine _hardened_build
%undefine _strict_symbol_defs_build
%global __provides_exclude_from ^.*\\.so$
%global __requires_exclude ^libtpuslice_controller\\.so.*$
%global make_options SLURM_PREFIX=%{slurm_prefix} SLURM_SRC=%{slurm_src} prefix=%{_prefix}

Name:           tpuslice
Version:        %{tpuslice_version}
Release:        1.slurm%{slurm_version}%{?dist}
Summary:        Dynamic TPU slicing for Slurm
License:        GPL-2.0-or-later
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  gcc
BuildRequires:  make
BuildRequires:  hwloc-devel
BuildRequires:  libarchive-devel
BuildRequires:  elfutils-libelf-devel
BuildRequires:  json-c-devel
BuildRequires:  libcurl-devel
BuildRequires:  libmicrohttpd-devel
BuildRequires:  slurm-devel = %{slurm_version}
Requires:       slurm = %{slurm_version}

%description
tpuslice lets a Slurm job ask for a TPU slice by its shape. It places the slice,
forms it before the job, and deforms it afterwards. This package belongs on
every machine of the cluster.

%package controller
Summary:        Dynamic TPU slicing for Slurm: controller
Requires:       %{name} = %{version}-%{release}
Requires:       slurm-slurmctld = %{slurm_version}

%description controller
The scheduler, the submit plugin, the controller's prolog and epilog, and the
health watcher's service.

%package node
Summary:        Dynamic TPU slicing for Slurm: compute node
Requires:       %{name} = %{version}-%{release}
Requires:       slurm-slurmd = %{slurm_version}
Requires:       nftables

%description node
The prolog, the epilog and the health check that look after a host's chips.

%package sandbox
Summary:        Dynamic TPU slicing for Slurm: private test cluster
Requires:       %{name}-controller = %{version}-%{release}
Requires:       %{name}-node = %{version}-%{release}
Requires:       munge
Requires:       python3 >= 3.10

%description sandbox
Runs a private Slurm cluster with emulated TPUs in a directory.

%prep
%setup -q

%build
%{?set_build_flags}
%make_build %{make_options}

%install
%{?set_build_flags}
for part in common controller node sandbox; do
    make install-$part %{make_options} DESTDIR="$PWD/build/parts/$part"
    find "build/parts/$part" -type f -printf '/%%P\n' | sed '\,/man/man,s/$/*/' >$part.files
    cp -a "build/parts/$part/." %{buildroot}
done
find build/parts/* -type d -printf '%%%%dir /%%P\n' | grep /tpuslice | sort -u >>common.files

%files -f common.files
%license COPYING

%files controller -f controller.files

%files node -f node.files

%files sandbox -f sandbox.files
