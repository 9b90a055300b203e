-- Formatting, sorting, patterns and recursion, for the given number of rounds.
local function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end

for _ = 1, tonumber(arg[1]) do
	local t = {}
	for i = 1, 300 do t[i] = string.format("%d:%.3f", i * 7919 % 1009, math.sin(i)) end
	table.sort(t, function(a, b) return a < b end)
	table.concat(t, " "):gsub("%d+", string.reverse)
	fib(15)
end
