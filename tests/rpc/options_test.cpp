#include <boost/test/unit_test.hpp>
#include <cstdlib>
#include <fstream>
#include <set>

#include "rpc/options/table.hpp"

using namespace std::chrono_literals;
using namespace xprtrdma;
using namespace xprtrdma::rpc;

namespace {

/// Every option's value.
std::string summary(const Options& options) {
    std::string text;
    for (const Option& option : option_table()) {
        text.append(option.name).append("=").append(option.value(options)).append(",");
    }
    return text;
}

/// Empty if the text is accepted.
std::string refusal(const std::string& text) {
    try {
        parse_options(text.c_str());
    } catch (const Error& error) {
        BOOST_CHECK_EQUAL(error.fault().code(), EINVAL);
        return error.what();
    }
    return {};
}

void check_refused(const std::string& text, const std::string& remedy) {
    const std::string error = refusal(text);
    BOOST_CHECK_MESSAGE(error.find(remedy) != error.npos, text << " gave: " << error);
}

struct CleanEnvironment {
    CleanEnvironment() { unsetenv("XPRTRDMA_OPTIONS"); }
    ~CleanEnvironment() { unsetenv("XPRTRDMA_OPTIONS"); }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(options, CleanEnvironment)

BOOST_AUTO_TEST_CASE(each_option_reaches_its_field) {
    const Options got = parse_options(
        "strategy=fmr,provider=iwarp,port=2050,addr=Nfs1:7+[::1]:8+fe80::1%eth0,srcaddr=192.0.2.1,"
        "nconnect=3,tos=0xB8,soft,timeo=15,retrans=5,connect_timeout=0.25,resend,slots=7,"
        "maxqueue=9,inline=8k,maxpayload=1.5m,maxreply=12k,maxpinned=5g,frwr_copy=11,fmr_copy=13,"
        "prereg_copy=17,bounce_copy=23,ack_timeout=19,norelaxed_ordering,"
        "peer_inline=2k,noremoteinv,pad,crc=off,busy_poll=50,callback_slots=2,maxconn=17,maxmsg="
        "64k,log=info");
    const xprt::Settings& transport = got.transport;
    BOOST_CHECK(transport.memory.strategy == mr::StrategyWanted::fmr);
    BOOST_CHECK(got.provider == xprt::ProviderKind::iwarp);
    BOOST_CHECK(got.addresses == (std::vector<std::string>{"Nfs1:7", "[::1]:8", "fe80::1%eth0"}));
    BOOST_CHECK(got.source_addresses == std::vector<std::string>{"192.0.2.1"});
    BOOST_CHECK(got.port == 2050 && got.nconnect == 3 && got.provider_settings.tos == 184);
    BOOST_CHECK(!transport.hard && transport.timeo == 1500ms && transport.retrans == 5);
    BOOST_CHECK(transport.connect_timeout == 250ms && got.resend && got.busy_poll == 50us);
    BOOST_CHECK(transport.slots == 7 && transport.max_queue == 9 && transport.inline_size == 8192);
    BOOST_CHECK(transport.memory.max_payload == 1572864 && got.max_reply == 12288);
    BOOST_CHECK(transport.memory.max_pinned == 5368709120);
    BOOST_CHECK(transport.memory.frwr_copy == 11 && transport.memory.fmr_copy == 13);
    BOOST_CHECK(transport.memory.prereg_copy == 17 && got.provider_settings.ack_timeout == 19 &&
                !got.provider_settings.relaxed_ordering);
    BOOST_CHECK(transport.memory.bounce_copy == 23);
    BOOST_CHECK(!transport.memory.remote_invalidation && transport.pad);
    BOOST_CHECK(got.provider_settings.crc == xprt::ProviderSettings::Crc::off);
    BOOST_CHECK(transport.callback_slots == 2 && transport.max_connections == 17);
    BOOST_CHECK(transport.peer_inline_size == 2048);
    BOOST_CHECK(transport.max_message == 65536 && transport.log == Level::info);
    BOOST_CHECK(parse_options("crc=on").provider_settings.crc == xprt::ProviderSettings::Crc::on);

    const Options fleet = parse_options("proto=tcp6,fallback=tcp,bg,mountport=635,publish");
    BOOST_CHECK(fleet.asks_for_tcp() && fleet.fallback == Fallback::tcp && fleet.background);
    BOOST_CHECK(fleet.mount_port == 635 && fleet.publish);
    BOOST_CHECK(!got.asks_for_tcp() && got.rdma_port() == 2050 && fleet.rdma_port() == 20049);
}

BOOST_AUTO_TEST_CASE(what_people_type_equals_the_clean_form) {
    const std::vector<std::vector<const char*>> alike{
        {nullptr, "", " , ,", "proto=rdma", "PROTO=RDMA", "soft,hard", "soft=no", "pad=off"},
        {"strategy=frwr", " Strategy = FRWR ,", "strategy=fmr,,strategy=frwr\n"},
        {"maxpayload=4096", "maxpayload=4k", "maxpayload=4K", "maxpayload=4KiB", "maxpayload=4 kB",
         "maxpayload=4096B", "maxpayload=04.0k"},
        {"maxpayload=1536k", "maxpayload=1.5m", "maxpayload=1.5MiB"},
        {"soft", "hard=off", "nohard", "SOFT=1", "hard,soft=yes"},
        {"noremoteinv", "remoteinv=no", "remoteinv=0", "remoteinv=OFF"},
        {"tos=16", "tos=0x10", "tos=0X10", "tos=016"},
        {"connect_timeout=0.5", "connect_timeout=.5", "connect_timeout=0.5s"},
        {"addr=a+b", "addr= a + b +", "addr=c,addr=a+b"}};
    for (const auto& forms : alike) {
        for (const char* form : forms) {
            BOOST_CHECK_EQUAL(summary(parse_options(form)), summary(parse_options(forms[0])));
        }
    }
    BOOST_CHECK_EQUAL(summary(parse_options(nullptr)), summary(Options{}));
}

BOOST_AUTO_TEST_CASE(each_range_holds_its_edges_and_no_more) {
    int ranges = 0;
    for (const Option& option : option_table()) {
        const auto [form, least, most, unit] = option.values;
        if (form == Form::flag || form == Form::word) {
            continue;
        }
        const auto typed = [&](std::uint64_t value) {
            std::string text = std::string(option.name) + "=";
            if (option.values.form == Form::addresses) {
                for (; value > 0; --value) {
                    text += "host+";
                }
                return text;
            }
            return text + (option.values.form == Form::seconds
                               ? std::to_string(static_cast<double>(value) / 1000)
                               : std::to_string(value));
        };
        for (const std::uint64_t edge : {least, most}) {
            const Options got = parse_options(typed(edge).c_str());
            BOOST_CHECK_EQUAL(
                form == Form::addresses ? (got.*option.place.list).size() : option.place.get(got),
                edge);
        }
        const std::uint64_t step = form == Form::kibibytes ? 1024 : 1;
        check_refused(typed(least - step), option.range());
        if (option.name != "nconnect") {
            check_refused(typed(most + step), option.range());
        }
        ++ranges;
    }
    BOOST_CHECK_EQUAL(ranges, 28);
}

BOOST_AUTO_TEST_CASE(junk_is_refused_with_the_range) {
    for (const std::string value : {"", "-1", "+", "1x", "1 2", "1.2.3", "0x", "1e1", "inf", "nan",
                                    "%n", "k", "18446744073709551617", "17179869185g"}) {
        check_refused("nconnect=" + value, "nconnect takes 1 to 16");
        check_refused("maxreply=" + value, "maxreply takes 0 to 4100k");
        check_refused("connect_timeout=" + value, "takes 0.001 to 3600 seconds");
    }
    check_refused("slots", "1 to 1024");
    check_refused("slots=1.5", "1 to 1024");
    check_refused("slots=" + std::string(5000, '9'), "1 to 1024");
    check_refused("maxreply=0.5", "0 to 4100k");
    check_refused("inline=1500", "1k to 256k in steps of 1k");
    check_refused("timeo=60s", "tenths of a second");
    check_refused("pad=", "on or off");
    check_refused("proto=udp", "rdma, rdma6, tcp or tcp6");
    BOOST_CHECK_EQUAL(refusal("strategy=%s"),
                      "bad option 'strategy=%s': strategy takes auto, frwr, fmr, prereg or bounce");
}

BOOST_AUTO_TEST_CASE(an_unknown_option_lists_every_known_one) {
    std::string names;
    for (const Option& option : option_table()) {
        names.append(names.empty() ? "" : ", ").append(option.name);
    }
    for (const std::string& text :
         {std::string("colour=red"), std::string("noslots"), std::string("=1"),
          std::string("soft pad"), std::string(5000, 'x')}) {
        check_refused(text, "unknown option '" + text.substr(0, 20));
        check_refused(text, names);
    }
    check_refused(std::string(29, 'x') + "éé", "x...'");
    check_refused(std::string(59, '\x1b'), names);
}

BOOST_AUTO_TEST_CASE(the_environment_overrides_only_what_tunes) {
    const std::string wanted =
        summary(parse_options("strategy=fmr,provider=iwarp,log=debug,pad,nconnect=4,inline=8k"));
    setenv("XPRTRDMA_OPTIONS", "Strategy=FMR, provider=iwarp, log=debug,nconnect=4,inline=8KiB,",
           1);
    BOOST_CHECK_EQUAL(summary(parse_options("strategy=frwr,provider=verbs,pad,nconnect=2")),
                      wanted);
    for (const char* other : {"soft", "nopad", "addr=elsewhere", "proto=tcp", "fallback=tcp", "bg",
                              "vers=3", "bogus"}) {
        setenv("XPRTRDMA_OPTIONS", other, 1);
        check_refused("", "it sets only strategy, provider, nconnect, tos,");
        check_refused("", "publish, log; give other options to the program");
    }
    setenv("XPRTRDMA_OPTIONS", "strategy=mw", 1);
    check_refused("", "'strategy=mw' in XPRTRDMA_OPTIONS");
}

BOOST_AUTO_TEST_CASE(a_line_of_mount_options_comes_to_ours) {
    const std::pair<const char*, const char*> lines[] = {
        {"defaults,_netdev,nofail,x-systemd.automount,rdma,port=20050,noatime,fg \t", "port=20050"},
        {"rw,relatime,vers=3,rsize=1048576,wsize=1048576,namlen=255,hard,proto=rdma,nconnect=4,"
         "port=20049,timeo=600,retrans=2,sec=sys,mountaddr=192.0.2.1,mountvers=3,mountport=20048,"
         "mountproto=tcp,local_lock=none,addr=192.0.2.1",
         "rsize=1m,wsize=1m,nconnect=4,port=20049,mountport=20048,addr=192.0.2.1"},
        {"ro,async,mountport=635,mountproto=udp,nolock,noacl,nocto,retry=0", "ro,nosync"},
        {"ro,rw,async,noac", ""},
        {R"(TCP,softerr,context="system_u:object_r:nfs_t:s0:c1,c2",bg)", "proto=tcp,soft,bg"},
        {"remoteports=192.0.2.254-192.0.3.1~filer-b,localports=10.0.0.1~10.0.0.2,addr=192.0.2.254",
         "addr=192.0.2.254+192.0.2.255+192.0.3.0+192.0.3.1+filer-b,srcaddr=10.0.0.1+10.0.0.2"},
        {"remoteports=2001:db8::f-2001:db8::10", "addr=2001:db8::f+2001:db8::10"},
        {"NConnect = 34", "nconnect=16"},
        {"nconnect=18,nconnect=2", "nconnect=2"},
        {"remoteports=dns,xprtsec=none,addr=192.0.2.1", ""}};
    for (const auto& [pasted, ours] : lines) {
        BOOST_CHECK_EQUAL(summary(parse_options(pasted)), summary(parse_options(ours)));
    }
    const Expected expected = parse_options("nfsvers=4,minorversion=1,sec=krb5i:SYS").expected;
    BOOST_CHECK_EQUAL(expected.nfs_version, "4.1");
    BOOST_CHECK(expected.securities == (std::vector<std::string>{"krb5i", "sys"}));
}

BOOST_AUTO_TEST_CASE(a_pool_of_addresses_gives_sixteen_different_ones) {
    const auto list = parse_options("remoteports=192.0.2.1-192.0.2.200").addresses;
    BOOST_CHECK_EQUAL(std::set(list.begin(), list.end()).size(), 16U);
}

BOOST_AUTO_TEST_CASE(mount_options_that_cannot_hold_are_refused) {
    check_refused("udp", "rdma, rdma6, tcp or tcp6");
    check_refused("xprtsec=tls", "has no TLS");
    for (const char* option : {"fsc", "softreval", "nosymfollow", "nordirplus", "rdirplus=none",
                               "mountvers=1", "nfsprog=7", "migration", "trunkdiscovery", "retry=5",
                               "fatal_neterrors=ENETDOWN:ENETUNREACH", "mdconnect=2"}) {
        check_refused(option, std::string("bad option '") + option + "': ");
    }
    check_refused("vers=5", "vers takes");
    check_refused("sec=lkey", "sec takes");
    check_refused("remoteports=192.0.2.9-192.0.2.1", "a range runs upwards");
    check_refused("remoteports=10.0.0.0-10.255.0.0", "at most 1024");
    check_refused("localports=", "addresses and ranges");
    check_refused("context=\"a,b", "its quote does not end");
}

BOOST_AUTO_TEST_CASE(the_manual_holds_exactly_the_table) {
    std::ifstream manual(XPRTRDMA_SOURCE_DIR "/man/xprtrdma.7.md");
    std::vector<std::string> rows;
    // The options come before the first subsection.
    for (std::string line; std::getline(manual, line) && !line.starts_with("### ");) {
        if (line.starts_with("- `")) {
            rows.push_back(line);
        }
    }
    std::vector<std::string> wanted;
    for (const Option& option : option_table()) {
        const std::string value = option.value(Options{});
        wanted.push_back("- `" + std::string(option.name) + "` (" + option.range() + "; default " +
                         (value.empty() ? "none" : value) + "): " + std::string(option.help));
    }
    BOOST_CHECK_EQUAL_COLLECTIONS(rows.begin(), rows.end(), wanted.begin(), wanted.end());
}

BOOST_AUTO_TEST_SUITE_END()
