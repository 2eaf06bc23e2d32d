# frozen_string_literal: true

# Loaded into `puppet apply`: notes which facts the code looks at, and a hash of the catalog. It changes no answer.
require 'digest'
require 'erb'
require 'facter'
require 'puppet/parser/compiler'

module LinuxaidAgents
  # Stands for any use that names no single fact. It also holds until the watch is known to work.
  ALL = '*'
  TRACE = { read: Set[ALL], asked: Set.new, factFiles: Set.new, catalog: Set.new }.freeze

  # For `$facts` and the tables of top-scope variables. Puppet's scopes freeze and copy them without reading.
  module WatchedHash
    KEYED = %i[[] dig fetch key? has_key? include? member?].freeze
    METHODS = (Hash.ancestors - Object.ancestors).flat_map { _1.instance_methods(false) } | %i[dup clone]
    (METHODS - %i[[]= default]).each do |name|
      define_method(name) do |*arguments, &block|
        if KEYED.include?(name) then TRACE[:read] << arguments.first.to_s
        elsif !caller(1, 1).first.include?('/puppet/parser/scope.rb:') then TRACE[:read] << ALL
        end
        super(*arguments, &block)
      end
      ruby2_keywords name
    end
  end

  # Starts the watch once the facts are in place, and checks that each way to them is seen.
  module Compiler
    def set_node_parameters
      facts = node.facts&.values || {}
      variables = topscope.instance_variable_get(:@symtable).instance_variable_get(:@symbols) || {}
      [facts, node.parameters, variables, qualified_variables].each { _1.extend(WatchedHash) unless _1.frozen? }
      super
      TRACE[:read].clear
      %w[-a ::-b].each { topscope.include?(_1) }
      topscope['facts'].key?('-c')
      TRACE[:read].replace(Set['-a', '-b', '-c'] <= TRACE[:read] ? [] : [ALL])
    end

    def compile(*)
      super.tap do |catalog|
        text = catalog.resources.map { [_1.ref, _1.to_hash] }.inspect
        # These depend on what earlier runs stored. An object, such as a Deferred, is only known when it is applied.
        has_memory = catalog.resources.any? { _1[:schedule] || _1[:audit] }
        TRACE[:catalog] << Digest::SHA256.hexdigest(text) unless has_memory || text.b.match?(/#<[\w:]+:0x\h+/)
      end
    end
  end

  # An ERB template gets every variable, but can only tell of those that its code names.
  module Scope
    def to_hash(*)
      TRACE[:read] << ALL unless caller(1, 1).first.match?(%r{/puppet/parser/(scope|templatewrapper)\.rb:})
      super
    end
  end

  # See Scope.
  module Template
    def initialize(text, *, **)
      code = text.b.scan(/<%.*?(?<!%)%>/m).join
      TRACE[:read].merge(code.scan(/@(\w+)/).flatten)
      TRACE[:read] << ALL if code.match?(/\b(instance_var|binding\b|\w*eval\b|\w*send\b|self\b)/)
      super
    end
  end

  # Providers, functions and other facts ask Facter itself.
  module Questions
    %i[value fact].each { |name| define_method(name) { |fact| super(fact).tap { TRACE[:asked] << fact.to_s } } }
    %i[to_hash each].each { |name| define_method(name) { |&block| super(&block).tap { TRACE[:asked] << ALL } } }
  end

  # Notes each file of custom facts.
  module FactFiles
    def load_file(path)
      TRACE[:factFiles] << path
      super
    end
  end

  Puppet::Parser::Compiler.prepend(Compiler)
  Puppet::Parser::Scope.prepend(Scope)
  ERB.prepend(Template)
  Facter.singleton_class.prepend(Questions)
  LegacyFacter::Util::Loader.prepend(FactFiles)
  main = Process.pid
  at_exit do
    File.write(File.join(__dir__, 'trace.json'), JSON.generate(TRACE.transform_values(&:to_a))) if Process.pid == main
  rescue StandardError
    # The run stands without its trace.
  end
end
