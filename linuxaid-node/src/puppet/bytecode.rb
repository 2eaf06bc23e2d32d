# frozen_string_literal: true

# Loaded first into a confirming run: keeps the compiled form of Ruby's and Puppet's own files between runs.
module LinuxaidAgents
  BYTECODE = ENV.delete('LINUXAID_BYTECODE')
  CODE = ENV.delete('LINUXAID_CODE')
  # A crash can lose a file's content and keep its name, so nothing from an earlier boot counts.
  EPOCH = [RUBY_DESCRIPTION, File.read('/proc/sys/kernel/random/boot_id')].freeze

  # Ruby asks this for each file that it loads, and on nil compiles the file itself.
  module Bytecode
    def load_iseq(path)
      return if path.start_with?(CODE, __dir__)

      source = File.stat(path)
      stamp = [*EPOCH, path, source.ino, source.size, source.ctime.to_r].inspect.b
      entry = File.join(BYTECODE, path.tr('/', '%'))
      # Access times would be most of what a run writes.
      stored = File.open(entry, File::RDONLY | File::NOATIME, binmode: true, &:read) if File.exist?(entry)
      return load_from_binary(stored.delete_prefix(stamp)) if stored&.start_with?(stamp)

      compile_file(path).tap do |compiled|
        File.binwrite("#{BYTECODE}/new", stamp + compiled.to_binary)
        File.rename("#{BYTECODE}/new", entry)
      end
    rescue StandardError, SyntaxError
      nil
    end
  end

  RubyVM::InstructionSequence.singleton_class.prepend(Bytecode)
end
