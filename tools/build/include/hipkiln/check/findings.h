// The distinct mistakes of a launch.
#pragma once

#include <hipkiln/check/regions.h>

namespace hipkiln::check {

// Up to SPIN, a thread can go on after the mistake, and so a comment can waive it.
enum Problem { RACE, UNWRITTEN, BARRIER, ABSENT_LANE, SPIN, STRAY, READ_ONLY, MISALIGNED, INDEX, DIVISION, STOP, STUCK };

class Findings {
  public:
    // The text to write for a mistake, or null if it is waived or no new one. A mistake is its
    // kind, its memory and its lines.
    Text *add(Problem problem, const Region *region, uint32_t site, uint32_t other)
    {
        for (const Finding &it : findings)
            if (it.problem == problem && it.region == region && it.has_lines(site, other))
                return nullptr;
        bool is_waived = problem <= SPIN && (hipkiln_sites[site].is_waived || hipkiln_sites[other].is_waived);
        if (!is_waived && count++ == MOST)
            give_up("there are more mistakes, which are left out");
        findings.add({problem, region, site, other, is_waived, {}});
        return is_waived ? nullptr : &findings.end()[-1].text;
    }

    bool is_empty() const { return !count; }

    // A line for each mistake and then for `ending`, if that is given. It is null if there is none,
    // and outlives the launch.
    const char *report(const char *ending) const
    {
        static thread_local char lines[(MOST + 1) * sizeof(Text)];
        char *end = lines;
        for (const Finding &it : findings)
            if (!it.is_waived && !is_early_read(it))
                end += sprintf(end, "%s\n", it.text.bytes);
        if (ending)
            end += sprintf(end, "%s\n", ending);
        if (end == lines)
            return nullptr;
        end[-1] = 0;
        return lines;
    }

  private:
    static constexpr unsigned MOST = 100;

    struct Finding {
        Problem problem;
        const Region *region;
        uint32_t site, other;
        bool is_waived;
        Text text;

        bool has_lines(uint32_t a, uint32_t b) const
        {
            return (is_same_line(site, a) && is_same_line(other, b)) ||
                   (is_same_line(site, b) && is_same_line(other, a));
        }
    };

    // Whether a read found nothing written only because it came first in a race.
    bool is_early_read(const Finding &read) const
    {
        if (read.problem != UNWRITTEN)
            return false;
        for (const Finding &it : findings)
            if (it.problem == RACE && it.region == read.region &&
                (is_same_line(it.site, read.site) || is_same_line(it.other, read.site)))
                return true;
        return false;
    }

    List<Finding> findings;
    unsigned count;
};

} // namespace hipkiln::check
