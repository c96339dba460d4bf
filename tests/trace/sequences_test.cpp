#ifdef __x86_64__
#include "x86_64_sequences.hpp"
#else
#include "arm64_sequences.hpp"
#endif

#include <doctest/doctest.h>

#include <memory>
#include <span>
#include <vector>

using namespace sandbox;

namespace {

// The bytes of the sandbox's data that the records say were stored to.
struct stored_bytes {
    std::vector<bool> marked = std::vector<bool>(sizeof state::data);

    static void take(void* self, const sim::access_batch& batch) {
        std::vector<bool>& marked = static_cast<stored_bytes*>(self)->marked;
        for (const sim::packed_access access : std::span(batch.accesses, batch.count)) {
            const word first = (access >> sim::address_shift) - trace::address_of(the_memory().now.data);
            for (word at = first; (access & sim::store_bit) != 0 && at <= first + (access & sim::size_bits);
                 ++at) {
                if (at < marked.size()) marked[at] = true;
            }
        }
    }
};

}  // namespace

TEST_CASE("random instructions leave the same registers, flags and memory, traced and native") {
    // MISSMETER_TEST_SEQUENCES makes it a long run.
    const char* const asked = std::getenv("MISSMETER_TEST_SEQUENCES");
    const unsigned long wanted = asked != nullptr ? std::stoul(asked) : 300;
    state& now = the_memory().now;
    const auto start = std::make_unique<state>(), native = std::make_unique<state>();
    unsigned long compared = 0;
    for (unsigned long seed = 0; seed < wanted; ++seed) {
        CAPTURE(seed);
        std::mt19937_64 random(seed);
        const sequences source(random);
        for (word& each : std::span(reinterpret_cast<word*>(start.get()), sizeof(state) / sizeof(word)))
            each = random();
        source.prepare(*start);

        // Only the instructions that this CPU has are kept.
        std::vector<sequences::piece> pieces;
        while (pieces.size() < 40) {
            pieces.push_back(source.random_piece());
            generate([&](trace::code_writer& out) { source.write_function(out, {pieces.back()}); });
            std::memcpy(&now, start.get(), offsetof(state, data));
            if (!runs_natively()) pieces.pop_back();
        }
        generate([&](trace::code_writer& out) { source.write_function(out, pieces); });
        now = *start;
        if (!runs_natively()) continue;
        *native = now;

        now = *start;
        stored_bytes stored;
        const trace::stop stopped =
            support::raw_tracer({stored_bytes::take, &stored}).run(run, seed % 4 == 0);
        REQUIRE(stopped.why == nullptr);
        sequences::clear_what_may_differ(now);
        sequences::clear_what_may_differ(*native);
        CHECK(std::memcmp(now.general, native->general, sizeof now.general) == 0);
        CHECK(now.flags == native->flags);
        CHECK(std::memcmp(now.vectors, native->vectors, sizeof now.vectors) == 0);
        CHECK(std::memcmp(now.data, native->data, sizeof now.data) == 0);
        CHECK(std::memcmp(now.stack, native->stack, sizeof now.stack) == 0);
        std::size_t unrecorded = 0;
        for (std::size_t at = 0; at < sizeof now.data; ++at)
            unrecorded += now.data[at] != start->data[at] && !stored.marked[at] ? 1U : 0U;
        CHECK(unrecorded == 0);
        ++compared;
    }
    CHECK(compared > wanted / 10 * 9);
}
