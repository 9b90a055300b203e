-- mixed.lua SECONDS: recursion, tables, strings and sorting, for that much CPU time.
local function fib(n)
	return n < 2 and n or fib(n - 1) + fib(n - 2)
end

while os.clock() < tonumber(arg[1]) do
	local words, counts = {}, {}
	for i = 1, 5000 do
		words[i] = string.format("%x-%d", i * 2654435761 % 65536, i % 7)
	end
	table.sort(words, function(a, b) return a < b end)
	for word in table.concat(words, " "):gsub("%-", " "):gmatch("%w+") do
		counts[word] = (counts[word] or 0) + 1
	end
	fib(22)
end
