// A large C++ program: many instances of the standard containers, mostly
// inlined.
#include <algorithm>
#include <ctime>
#include <deque>
#include <map>
#include <regex>
#include <string>
#include <unordered_map>
#include <vector>

template <int N> struct Record {
	std::string name;
	long fields[N % 5 + 1];
};

template <int N> __attribute__((noinline)) size_t work()
{
	std::unordered_map<long, Record<N>> by_id;
	std::map<std::string, Record<N>> by_name;
	std::deque<Record<N>> queue;

	for (long i = 0; i < 200; i++) {
		Record<N> record = { std::to_string(i * 7919 % 211),
				     { i * N % 97 } };

		by_name[record.name] = by_id[i] = record;
		queue.push_front(record);
	}
	std::stable_sort(queue.begin(), queue.end(), [](auto &a, auto &b) {
		return a.fields[0] < b.fields[0];
	});
	return by_name.erase(queue.front().name) + work<N - 1>();
}

template <> size_t work<0>()
{
	return std::regex_search("item 127", std::regex("([0-9]+)7"));
}

int main()
{
	size_t sum = 0;

	while (clock() < 10 * CLOCKS_PER_SEC)
		sum += work<64>();
	return !sum;
}
