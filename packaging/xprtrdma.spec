# For RHEL 9 and later, with EPEL and CRB, and for Fedora.

# With link-time optimisation, the static library would hold one compiler's private format.
%global _lto_cflags %{nil}
# The launcher's modules are private.
%global __provides_exclude_from ^%{_libdir}/xprtrdma/

Name:           xprtrdma
Version:        0.2.0
Release:        1%{?dist}
Summary:        NFS and ONC RPC over RDMA for user space
License:        BSD-3-Clause
Source0:        xprtrdma-%{version}.tar.gz
ExclusiveArch:  x86_64 aarch64 ppc64le

BuildRequires:  boost-devel >= 1.74
BuildRequires:  cli11-devel
BuildRequires:  cmake >= 3.22
BuildRequires:  fmt-devel >= 8.1
BuildRequires:  gcc-c++ >= 11
BuildRequires:  json-devel
BuildRequires:  libstdc++-static
BuildRequires:  pkgconfig(libibverbs) >= 1.13.35
BuildRequires:  pkgconfig(libisal)
BuildRequires:  pkgconfig(librdmacm)
BuildRequires:  pkgconfig(libtirpc)
BuildRequires:  rpcgen
BuildRequires:  systemtap-sdt-devel
BuildRequires:  /usr/bin/go-md2man

%description
xprtrdma gives programs that use libtirpc or libnfs the transport of a kernel
NFS/RDMA mount (RFC 8166), on rdma-core, with no mount and no root.

%package devel
Summary:        Development files for xprtrdma
Requires:       %{name}%{?_isa} = %{version}-%{release}

%description devel
The headers of xprtrdma, its static library, its files for pkg-config and
CMake, and the manual pages of its functions.

%package tools
Summary:        Run, watch and measure programs that use NFS over RDMA
Requires:       %{name}%{?_isa} = %{version}-%{release}

%description tools
xprtrdma-run runs an unmodified program over RDMA, xprtrdma-stat shows the
calls of running programs, and rpcbench checks and measures a server.

%prep
%autosetup

%build
%cmake -DCMAKE_BUILD_TYPE=None -DBUILD_TESTING=OFF -DCMAKE_SKIP_INSTALL_RPATH=ON
%cmake_build --target rpcbench xprtrdma-run xprtrdma-stat

%install
%cmake_install
rm %{buildroot}%{_datadir}/doc/xprtrdma/copyright

%check
# The project's own tests need a virtual machine and the network. This one needs only loopback.
%{_vpath_builddir}/bin/rpcbench --provider iwarp --op read,write --size 70001 --count 20 --verify

%files
%license LICENSE
%doc CHANGELOG.md README.md
%{_libdir}/libxprtrdma.so.0
%{_libdir}/libxprtrdma.so.%{version}

%files devel
%{_includedir}/xprtrdma/
%{_libdir}/cmake/xprtrdma/
%{_libdir}/libxprtrdma.a
%{_libdir}/libxprtrdma.so
%{_libdir}/pkgconfig/xprtrdma.pc
%{_mandir}/man3/*.3*

%files tools
%{_bindir}/rpcbench
%{_bindir}/xprtrdma-run
%{_bindir}/xprtrdma-stat
%{_libdir}/xprtrdma/
%{_mandir}/man1/*.1*
%{_mandir}/man7/*.7*

%changelog
* Thu Dec 31 2026 The xprtrdma authors <xprtrdma@example.org> - 0.2.0-1
- First package
